#!/usr/bin/env bash
sorted=($(printf '%s\n' "$@" | sort))
echo "${sorted[$# / 2]}"
