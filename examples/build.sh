#!/bin/sh
# Compiles a .cu file to PTX, with a compiler and headers that are of one release.
# Usage: build.sh SOURCE.cu OUTPUT.ptx
set -eu
home=$(async-pathfinder home)
"$home/bin/nvcc" --ptx "$1" -o "$2"
