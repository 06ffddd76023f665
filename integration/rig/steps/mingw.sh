# shellcheck shell=bash
# installing the compilers for Windows
# makes: root
# uses: base

apt-get update --error-on=any
apt-get install gcc-mingw-w64-x86-64-win32 g++-mingw-w64-x86-64-win32 cmake make
apt-get clean
rm -r /var/lib/apt/lists/*
