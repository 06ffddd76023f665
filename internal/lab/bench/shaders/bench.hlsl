// The benchmarks' shaders, which both sides use.

cbuffer Quad : register(b0)
{
    float4 place; // a corner and a size, in clip space
    uint turns;
};

Texture2D pictures[4] : register(t0);

float4 vs_quad(float2 corner : CORNER) : SV_Position
{
    return float4(place.xy + corner * place.zw, 0, 1);
}

float4 ps_textured(float4 position : SV_Position) : SV_Target
{
    int3 at = int3(int2(position.xy) & 3, 0);
    return pictures[0].Load(at) + pictures[1].Load(at) + pictures[2].Load(at) + pictures[3].Load(at);
}

// Arithmetic that no compiler can shorten, as much as the caller asks for.
float4 ps_heavy(float4 position : SV_Position) : SV_Target
{
    float4 v = position.xyxy * float4(0.001, 0.002, 0.003, 0.004);
    [loop] for (uint i = 0; i < turns; i++)
        v = frac(v.yzwx * v + 0.37);
    return v;
}
