// Draws one texture into another of a different format, texel for texel.

Texture2D source : register(t0);

float4 vs_cover(uint vertex : SV_VertexID) : SV_Position
{
    return float4(vertex == 2 ? 3 : -1, vertex == 1 ? 3 : -1, 0, 1);
}

float4 ps_copy(float4 position : SV_Position) : SV_Target
{
    return source.Load(int3(position.xy, 0));
}

// FP16 holds linear light, and the other formats hold sRGB.
float4 ps_encode(float4 position : SV_Position) : SV_Target
{
    float4 c = saturate(source.Load(int3(position.xy, 0)));
    return float4(c.rgb <= 0.0031308 ? c.rgb * 12.92 : 1.055 * pow(c.rgb, 1 / 2.4) - 0.055, c.a);
}

float4 ps_decode(float4 position : SV_Position) : SV_Target
{
    float4 c = source.Load(int3(position.xy, 0));
    return float4(c.rgb <= 0.04045 ? c.rgb / 12.92 : pow((c.rgb + 0.055) / 1.055, 2.4), c.a);
}
