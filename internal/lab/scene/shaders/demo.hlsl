// The demo: a ringed planet of radius 1 at the origin, its moons, and the sky.
// The rings lie in the plane y = 0.

cbuffer Frame : register(b0)
{
    row_major float4x4 view_projection;
    float4 eye;
    float4 sun;   // Towards the light.
    float4 rings; // Inner radius, outer radius.
    float4 right; // The camera's axes, scaled to the edges of the picture.
    float4 up;
    float4 forward;
};

cbuffer Body : register(b1)
{
    float4 centre; // w is the radius.
    float4 spin;   // Cosine and sine of the angle about y.
    float4 air;    // The colour of the atmosphere; w is the gloss.
};

Texture2D surface : register(t0);
Texture2D ring_bands : register(t1);
SamplerState linear_sampler : register(s0);

struct Point
{
    float4 position : SV_Position;
    float3 world : WORLD;
    float2 uv : TEXCOORD;
};

float4 ring_at(float3 p)
{
    float u = (length(p.xz) - rings.x) / (rings.y - rings.x);
    return ring_bands.SampleLevel(linear_sampler, float2(saturate(u), 0.5), 0);
}

Point vs_body(float3 p : POSITION, float2 uv : TEXCOORD)
{
    Point o;
    float3 turned = float3(p.x * spin.x - p.z * spin.y, p.y, p.x * spin.y + p.z * spin.x);
    o.world = centre.xyz + turned * centre.w;
    o.position = mul(view_projection, float4(o.world, 1));
    o.uv = uv;
    return o;
}

float4 ps_body(Point i) : SV_Target
{
    float3 n = normalize(i.world - centre.xyz);
    float3 v = normalize(eye.xyz - i.world);
    float3 albedo = surface.Sample(linear_sampler, i.uv).rgb;
    float facing = dot(n, sun.xyz);

    float to_rings = -i.world.y / sun.y;
    float shade = to_rings > 0 ? 1 - 0.8 * ring_at(i.world + sun.xyz * to_rings).a : 1;

    float diffuse = smoothstep(-0.15, 1, facing) * shade;
    float gloss = pow(saturate(dot(n, normalize(v + sun.xyz))), 24) * air.w * shade;
    float rim = pow(1 - saturate(dot(n, v)), 3) * saturate(facing + 0.45);
    return float4(sqrt(albedo * albedo * (0.012 + 1.15 * diffuse) + gloss + air.rgb * rim), 1);
}

float2 corner(uint id)
{
    return float2(id & 1, id >> 1) * 2 - 1;
}

Point vs_rings(uint id : SV_VertexID)
{
    Point o;
    o.uv = corner(id);
    o.world = float3(o.uv.x, 0, o.uv.y) * rings.y;
    o.position = mul(view_projection, float4(o.world, 1));
    return o;
}

float4 ps_rings(Point i) : SV_Target
{
    float4 band = ring_at(i.world);
    float along = min(dot(i.world, sun.xyz), 0);
    float lit = smoothstep(0.93, 1.07, length(i.world - sun.xyz * along));
    return float4(band.rgb * (0.12 + 0.88 * lit), band.a);
}

Point vs_sky(uint id : SV_VertexID)
{
    Point o;
    float2 c = corner(id);
    o.position = float4(c, 1, 1);
    o.world = forward.xyz + right.xyz * c.x + up.xyz * c.y;
    o.uv = float2(c.x, -c.y) * 0.5 + 0.5;
    return o;
}

float4 ps_sky(Point i) : SV_Target
{
    float3 ray = normalize(i.world);
    float height = max(length(cross(ray, eye.xyz)) - 1, 0);
    float day = saturate(dot(normalize(eye.xyz - ray * dot(ray, eye.xyz) + 1e-6), sun.xyz) * 0.6 + 0.4);
    float3 halo = float3(0.16, 0.38, 0.85) * day * (0.6 * exp(-22 * height) + 0.22 * exp(-2.5 * height));
    float3 space = lerp(float3(0.045, 0.05, 0.13), float3(0.008, 0.01, 0.035), saturate(0.6 * i.uv.x + 0.5 * i.uv.y));
    return float4(space + halo + surface.Sample(linear_sampler, i.uv).rgb, 1);
}
