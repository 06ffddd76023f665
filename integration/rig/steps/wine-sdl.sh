# shellcheck shell=bash
# building SDL's tests for Windows
# makes: host
# uses: mingw wine-sources

out=$1
sources=$(bin/rig --path wine-sources)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mingw() { bin/rig --in mingw "$@"; }

mingw cmake -S "$sources/sdl" -B "$work" -DCMAKE_SYSTEM_NAME=Windows -DCMAKE_C_FLAGS=-O1 \
	-DCMAKE_{C_COMPILER=x86_64-w64-mingw32-gcc,CXX_COMPILER=x86_64-w64-mingw32-g++,RC_COMPILER=x86_64-w64-mingw32-windres} \
	-DSDL_TESTS=ON -DSDL_{SHARED,HIDAPI,OPENGL,OPENGLES,VULKAN}=OFF
mingw make -C "$work" -j"$(nproc)" testautomation testsprite2
cp "$work"/test/{testautomation,testsprite2}.exe "$sources/sdl/test/icon.bmp" "$out"
