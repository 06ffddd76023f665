// Moves one sample of each pixel between a multisampled texture and a plain one of integers.

Texture2DMS<uint4> colours : register(t0);
Texture2DMS<float> depths : register(t0);
Texture2DMS<uint2> stencils : register(t1);
Texture2D<uint4> plane : register(t0);

// It is the sample to read, or the bit of the stencil to write.
uint which;

uint4 ps_read_colour(float4 position : SV_Position) : SV_Target
{
    return colours.Load(int2(position.xy), which);
}

uint4 ps_read_depth(float4 position : SV_Position) : SV_Target
{
    return uint4(asuint(depths.Load(int2(position.xy), which)), stencils.Load(int2(position.xy), which).y, 0, 0);
}

uint4 ps_write_colour(float4 position : SV_Position) : SV_Target
{
    return plane.Load(int3(position.xy, 0));
}

float ps_write_depth(float4 position : SV_Position) : SV_Depth
{
    return asfloat(plane.Load(int3(position.xy, 0)).x);
}

void ps_write_stencil(float4 position : SV_Position)
{
    if (!(plane.Load(int3(position.xy, 0)).y & which))
        discard;
}
