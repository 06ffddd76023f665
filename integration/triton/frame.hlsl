// The Direct3D 12 program's frame: a texture, drawn on a square from a vertex buffer.

Texture2D picture : register(t0);

float4 vs_corner(float2 corner : CORNER) : SV_Position
{
    return float4(corner, 0, 1);
}

float4 ps_picture(float4 position : SV_Position) : SV_Target
{
    return picture.Load(int3(position.xy, 0));
}
