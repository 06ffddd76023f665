# shellcheck shell=bash
# building Wine's tests of d3d11.dll, dxgi.dll and d3d10core.dll for Windows
# makes: host
# uses: mingw wine-sources

out=$1
wine=$(bin/rig --path wine-sources)/wine
headers=$wine/dev/usr/include/wine/wine libraries=$wine/dev/usr/lib/x86_64-linux-gnu/wine/x86_64-windows
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# As they come, the programs run all of their cases. Afterwards, one runs the case that CASE names,
# or lists its cases if that is unset. A query gets longer, for a busy software renderer.
# A worker must read the queue's index only once, or it may run the entry after the last.
for name in d3d11 dxgi d3d10core; do
	sed -E '/^static void get_query_data_/,/^}/ s/i < 500;/i < 10000;/
/^static DWORD WINAPI thread_func/,/^}/ { s/\(\*i < /((j = *i) < /; /^ *j = \*i;/d }
/^START_TEST/ i #define IF(name) if (getenv("CASE") ? !strcmp(getenv("CASE"), name) : puts("case " name) & 0)
/^START_TEST/,$ {
	/print_adapter_info/d
	s/^    run_on_d3d12\((test_\w+)/    IF("d3d12_\1") &/
	/IF\(/! s/^    (\w+\()?(test_\w+)[()]/    IF("\2") &/
	s/^    queue_\w+\(D3D_\w+, \w+, (test_\w+)/    IF("\1") &/
	/^    queue_.*,$/ { N; s/.*(test_\w+)/    IF("\1") &/ }
}' "$wine/dlls/$name/tests/$name.c" >"$work/$name.c"
	bin/rig --in mingw x86_64-w64-mingw32-gcc -w -fno-strict-aliasing -fno-builtin -DSTANDALONE -D__WINESRC__ -D_UCRT -D_WIN32 \
		-I "$headers/windows" -I "$headers/msvcrt" -I "$wine/include" "$work/$name.c" -o "$out/$name-tests.exe" \
		-nostartfiles -nodefaultlibs -Wl,-e,mainCRTStartup -L "$libraries" \
		-l{d3d11,d3d10,d3d10_1,dxgi,d3dcompiler,user32,gdi32,winecrt0,ucrtbase,kernel32,ntdll,gcc}
done
