#!/usr/bin/env bash
source ./prices.sh
fmt 1250
fmt 5
