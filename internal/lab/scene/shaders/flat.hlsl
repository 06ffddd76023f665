// Rectangles in one colour or with a texture. Areas are left, top, right and bottom, as
// fractions of the target.

cbuffer Rectangle : register(b0)
{
    float4 area;
    float4 colour;
    float depth;
    float mip;
};

Texture2D picture : register(t0);
SamplerState point_sampler : register(s0);

struct Vertex
{
    float4 position : SV_Position;
    float4 colour : COLOR;
    float2 uv : TEXCOORD;
};

Vertex place(float4 box, float4 tint, float2 uv)
{
    Vertex o;
    float2 p = lerp(box.xy, box.zw, uv);
    o.position = float4(p.x * 2 - 1, 1 - p.y * 2, depth, 1);
    o.colour = tint;
    o.uv = uv;
    return o;
}

Vertex vs_rectangle(uint id : SV_VertexID)
{
    return place(area, colour, float2(id & 1, id >> 1));
}

Vertex vs_instance(float2 uv : CORNER, float4 box : AREA, float4 tint : COLOR)
{
    return place(box, tint, uv);
}

float4 ps_colour(Vertex i) : SV_Target
{
    return i.colour;
}

float4 ps_texture(Vertex i) : SV_Target
{
    return picture.SampleLevel(point_sampler, i.uv, mip);
}

// A point that a later stage makes into a rectangle.
struct Seed
{
    float4 box : AREA;
    float4 tint : COLOR;
};

Seed vs_seed(Seed i)
{
    return i;
}

[maxvertexcount(4)]
void gs_expand(point Seed i[1], inout TriangleStream<Vertex> stream)
{
    stream.Append(place(i[0].box, i[0].tint, float2(0, 0)));
    stream.Append(place(i[0].box, i[0].tint, float2(1, 0)));
    stream.Append(place(i[0].box, i[0].tint, float2(0, 1)));
    stream.Append(place(i[0].box, i[0].tint, float2(1, 1)));
}

// Each seed, and its twin half a target further down with red and blue exchanged.
[maxvertexcount(2)]
void gs_twin(point Seed i[1], inout PointStream<Seed> stream)
{
    Seed s = i[0];
    stream.Append(s);
    s.box += float4(0, 0.5, 0, 0.5);
    s.tint = s.tint.bgra;
    stream.Append(s);
}

struct Factors
{
    float edges[4] : SV_TessFactor;
    float inside[2] : SV_InsideTessFactor;
};

// The seed's red is the tessellation factor.
Factors factors(InputPatch<Seed, 1> patch)
{
    Factors f;
    float n = patch[0].tint.r;
    f.edges[0] = n;
    f.edges[1] = n;
    f.edges[2] = n;
    f.edges[3] = n;
    f.inside[0] = n;
    f.inside[1] = n;
    return f;
}

[domain("quad")]
[partitioning("integer")]
[outputtopology("triangle_cw")]
[outputcontrolpoints(1)]
[patchconstantfunc("factors")]
Seed hs_patch(InputPatch<Seed, 1> patch, uint id : SV_OutputControlPointID)
{
    return patch[0];
}

// The squares are exact at the new vertices and straight between them, which shows the mesh.
[domain("quad")]
Vertex ds_squares(Factors f, float2 uv : SV_DomainLocation, const OutputPatch<Seed, 1> patch)
{
    return place(patch[0].box, float4(uv * uv, 0, 1), uv);
}
