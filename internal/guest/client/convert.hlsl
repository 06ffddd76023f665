// Copies a picture to a target of the same size and another format.

Texture2D source : register(t0);

float4 vs_cover(uint id : SV_VertexID) : SV_Position
{
    return float4(float2(id & 1, id >> 1) * 2 - 1, 0, 1).yxzw;
}

float4 ps_copy(float4 position : SV_Position) : SV_Target
{
    return source.Load(int3(position.xy, 0));
}

// Turns linear light into sRGB.
float4 ps_encode(float4 position : SV_Position) : SV_Target
{
    float4 light = saturate(source.Load(int3(position.xy, 0)));
    return float4(light.rgb <= 0.0031308 ? light.rgb * 12.92 : 1.055 * pow(light.rgb, 1 / 2.4) - 0.055, light.a);
}
