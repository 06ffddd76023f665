# shellcheck shell=bash
# building Wine's Direct3D 11 tests as a Linux program
# makes: host
# uses: wine-tests dxvk
# reads: integration/conformance/suite/main.c integration/conformance/suite/include/*.h integration/conformance/suite/include/wine/*.h

out=$1 suite=integration/conformance/suite
wine=$(bin/rig --path wine-tests) dxvk=$(bin/rig --path dxvk)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The suite's entry point only queues the cases, under their names, so that one can be picked.
# It gives a query five seconds, which a busy software renderer may miss.
sed -E '/^static void get_query_data_/,/^}/ s/i < 500;/i < 10000;/
/^START_TEST/,$ {
	/run_queued_tests|print_adapter_info/d
	s/^    (test_\w+)\(\);/    queue_test(\1);/
	s/^    queue_\w+\((test_\w+)/    name_next_cases("\1"); &/
}' "$wine/d3d11.c" >"$work/d3d11.c"

# DXVK may need a newer C library than the host's; the program runs in the rig.
gcc -std=gnu17 -O1 -w -fno-strict-aliasing -I "$work" -I "$suite/include" -I "$dxvk/include/dxvk" "$suite/main.c" -o "$out/d3d11-tests" \
	-Wl,--allow-shlib-undefined "$dxvk/lib/libdxvk_d3d11.so.0" "$dxvk/lib/libdxvk_dxgi.so.0" -lm -ldl
cp "$wine/version" "$out/"
