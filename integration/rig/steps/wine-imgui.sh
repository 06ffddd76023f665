# shellcheck shell=bash
# building Dear ImGui's examples for Windows
# makes: host
# uses: mingw wine-sources

out=$1
imgui=$(bin/rig --path wine-sources)/imgui

build() {
	bin/rig --in mingw x86_64-w64-mingw32-g++ -static -DUNICODE -I "$imgui" -I "$imgui/backends" -o "$out/imgui$1.exe" \
		"$imgui"/*.cpp "$imgui"/backends/imgui_impl_{win32,"dx$1"}.cpp "$imgui/examples/example_win32_directx$1/main.cpp" \
		"-ld3d$1" -ldxgi -ld3dcompiler -ldwmapi -lgdi32
}

build 11 &
build 12
wait $!
