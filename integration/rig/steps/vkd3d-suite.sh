# shellcheck shell=bash
# building vkd3d's Direct3D 12 tests, once for vkd3d and once for the guest library
# makes: files
# uses: base vkd3d
# reads: internal/lab/bench/baseline12/either.h integration/conformance/testdata/d3d12_crosstest.h

apt-get update --error-on=any
apt-get install gcc libc6-dev
cd "$(mktemp -d)" || exit
cp /steps/vkd3d/suite/tests/{d3d12.c,d3d12_test_utils.h} /checkout/{internal/lab/bench/baseline12/either.h,integration/conformance/testdata/d3d12_crosstest.h} .
printf '#define HAVE_%s 1\n' BUILTIN_POPCOUNT BUILTIN_CLZ SYNC_ADD_AND_FETCH SYNC_SUB_AND_FETCH >config.h

build() {
	gcc -std=gnu17 -O1 -w -fpermissive -D_GNU_SOURCE -I. -I /steps/vkd3d/suite/include/private -I /steps/vkd3d/include/vkd3d d3d12.c "$@" -lm -pthread
}

# The guest library is built later. An empty one with its name and its functions stands in for it here.
printf 'void D3D12%s(void) {}\n' CreateDevice Serialize{,Versioned}RootSignature Create{,Versioned}RootSignatureDeserializer |
	gcc -x c -shared -Wl,-soname,libnereid-d3d12.so -o libnereid-d3d12.so -
build -DON_NEREID -o /out/d3d12-tests libnereid-d3d12.so &
build -o /out/d3d12-tests-direct -L /steps/vkd3d/lib -Wl,-rpath-link,/steps/vkd3d/lib -l:libvkd3d.so.1
wait $!
cp /steps/vkd3d/suite/version /out/
