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
