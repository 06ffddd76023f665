package d3d12

import (
	"runtime"
	"testing"

	"github.com/nereid-gpu/nereid/internal/guest/client"
	"github.com/nereid-gpu/nereid/internal/guest/proxy"
	"github.com/nereid-gpu/nereid/internal/neptune/d3d"
	"github.com/nereid-gpu/nereid/internal/neptune/msg12"
	"github.com/nereid-gpu/nereid/internal/neptune/rootsig"
	"github.com/nereid-gpu/nereid/internal/testenv"
)

func put[T any](b *msg12.StreamBuilder, t d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE, payload T) {
	r, _ := b.Add(t)
	*msg12.Payload[T](r) = payload
}

func TestAStreamWithEveryTypeOfRecordMakesItsPipeline(t *testing.T) {
	a := start(t)
	b, target := brush{signature: a.signature()}, a.canvas()
	desc := client.OpaquePipeline(b.signature, shader("vs_cover"), shader("ps_colour"), rgba)
	var s msg12.StreamBuilder
	for _, empty := range []d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE{3, 13, 4, 16, 5, 18, 6, 20, 7, 11, 12, 19, 21, 22, 24, 25, 26, 27, 28} {
		s.Add(empty)
	}
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_SAMPLE_MASK, desc.SampleMask)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_VS, desc.VS)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_BLEND, desc.BlendState)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_PS, desc.PS)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_RASTERIZER, desc.RasterizerState)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_RENDER_TARGET_FORMATS, d3d.D3D12_RT_FORMAT_ARRAY{RTFormats: desc.RTVFormats, NumRenderTargets: 1})
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_SAMPLE_DESC, desc.SampleDesc)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_ROOT_SIGNATURE, b.signature)
	put(&s, d3d.D3D12_PIPELINE_STATE_SUBOBJECT_TYPE_PRIMITIVE_TOPOLOGY, desc.PrimitiveTopologyType)
	a.ok(proxy.AsID3D12Device2(a.Conn, a.ID).CreatePipelineState(new(s.Stream()), d3d.ID3D12PipelineState.IID(), &b.pipeline))
	runtime.KeepAlive(desc)
	a.run(func(l guestList) {
		aim(l, target)
		b.paint(l, green)
	})
	a.wantColour("the picture", target, green)
}

// serializedTable has one table of so many ranges. It also counts the tries.
func (a *app) serializedTable(count uint32) (blob []byte, tries int) {
	ranges := make([]d3d.D3D12_DESCRIPTOR_RANGE, count)
	defer runtime.KeepAlive(ranges)
	for i := range count {
		ranges[i] = d3d.D3D12_DESCRIPTOR_RANGE{NumDescriptors: 1, BaseShaderRegister: i, OffsetInDescriptorsFromTableStart: i}
	}
	var table d3d.D3D12_ROOT_PARAMETER
	*table.DescriptorTable() = d3d.D3D12_ROOT_DESCRIPTOR_TABLE{NumDescriptorRanges: count, DescriptorRanges: &ranges[0]}
	blob, _, hr := client.Serialize(func(blobSize *uint32, blob []byte, textSize *uint32, text []byte) d3d.HRESULT {
		tries++
		return proxy.D3D12SerializeRootSignature(a.Conn, &d3d.D3D12_ROOT_SIGNATURE_DESC{NumParameters: 1, Parameters: &table}, d3d.D3D_ROOT_SIGNATURE_VERSION_1_0, blobSize, blob, textSize, text)
	})
	a.ok(hr)
	return blob, tries
}

func TestALargeRootSignatureSerializesOnTheSecondTry(t *testing.T) {
	a := start(t)
	blob, tries := a.serializedTable(1000)
	if s, ok := rootsig.Parse(rootsig.In(blob)); tries != 2 || !ok || len(s.Parameters[0].Ranges) != 1000 {
		t.Errorf("%d tries gave %d bytes", tries, len(blob))
	}
	a.ok(a.CreateRootSignature(0, blob, uint64(len(blob)), d3d.ID3D12RootSignature.IID(), new(d3d.ID)))
}

func TestARootSignaturesBytesAreCheckedBeforeTheLibraryReadsThem(t *testing.T) {
	a := start(t)
	whole, _ := a.serializedTable(2)
	refused := 0
	for at := 20; at < len(whole); at += 4 {
		for _, word := range []uint32{0x7fff_fff0, 0xffff_fffc, uint32(len(whole))} {
			blob := append([]byte(nil), whole...)
			le.PutUint32(blob[at:], word)
			testenv.SignShader(blob)
			if a.CreateRootSignature(0, blob, uint64(len(blob)), d3d.ID3D12RootSignature.IID(), new(d3d.ID)).Failed() {
				refused++
			}
		}
	}
	if a.sync(); refused < len(whole)/4 {
		t.Errorf("only %d damaged signatures were refused", refused)
	}
}

// vkd3d-proton would give the driver a pipeline with no layout.
func TestALocalRootSignatureIsRefused(t *testing.T) {
	a := start(t)
	if _, err := a.NewRootSignature(&d3d.D3D12_ROOT_SIGNATURE_DESC{Flags: d3d.D3D12_ROOT_SIGNATURE_FLAG_LOCAL_ROOT_SIGNATURE}); err == nil {
		t.Error("it was made")
	}
}

func TestAPipelineNeedsEachOfItsRegistersInItsRootSignature(t *testing.T) {
	a := start(t)
	empty, err := a.NewRootSignature(new(d3d.D3D12_ROOT_SIGNATURE_DESC))
	must(t, err)
	desc := d3d.D3D12_COMPUTE_PIPELINE_STATE_DESC{RootSignature: empty, CS: bytecode("cs_count")}
	if hr := a.CreateComputePipelineState(&desc, d3d.ID3D12PipelineState.IID(), new(d3d.ID)); hr != d3d.E_INVALIDARG {
		t.Errorf("it gave %v", hr)
	}
}
