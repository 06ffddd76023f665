// The tests' root signature has the colour as constants, a table with the texture and the words, and the root views.

cbuffer constants : register(b0) { float4 colour; };
cbuffer viewed : register(b1) { float4 tint; };
Texture2D picture : register(t0);
RWBuffer<uint> words : register(u0);

float4 vs_cover(uint id : SV_VertexID) : SV_Position
{
    return float4(float2(id & 1, id >> 1) * 2 - 1, 0, 1).yxzw;
}

float4 vs_given(float2 position : POSITION) : SV_Position
{
    return float4(position, 0.5, 1);
}

float4 ps_colour() : SV_Target
{
    return colour;
}

float4 ps_picture() : SV_Target
{
    return picture.Load(int3(0, 0, 0)) + tint;
}

void ps_three(out float4 first : SV_Target0, out float4 second : SV_Target1, out float4 third : SV_Target2)
{
    first = colour;
    second = colour.yzxw;
    third = colour.zxyw;
}

[numthreads(1, 1, 1)]
void cs_count(uint3 id : SV_DispatchThreadID)
{
    InterlockedAdd(words[0], 1);
}
