#!/usr/bin/env bash
set -e
mkdir -p $2
for file in $(ls $1/*.txt || echo missing); do
    cp $file $2
done
