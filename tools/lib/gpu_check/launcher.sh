#!/bin/sh
# Runs the program of this name with the bundle's libraries.
build=$(dirname "$0")/..
LD_LIBRARY_PATH=$build/dependencies${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH} exec "$build/libexec/${0##*/}" "$@"
