StructuredBuffer<uint> numbers : register(t0);
RWStructuredBuffer<uint> squares : register(u0);
RWTexture2D<float4> image : register(u1);
RWBuffer<uint> words : register(u2);

// One thread for each pixel of a 64 by 64 image.
[numthreads(8, 8, 1)]
void cs_square(uint3 id : SV_DispatchThreadID)
{
    uint at = id.y * 64 + id.x;
    uint n = numbers[at];
    squares[at] = n * n + 1;
    image[id.xy] = float4(id.x * 4, id.y * 4, n & 255, 255) / 255;
    uint before;
    InterlockedAdd(words[0], n, before);
}

// The arguments of an indirect draw at byte 0 and of an indexed one at byte 16, each with
// as many instances as this dispatch has groups.
[numthreads(1, 1, 1)]
void cs_arguments()
{
    uint before;
    words[0] = 4;
    InterlockedAdd(words[1], 1, before);
    words[4] = 4;
    InterlockedAdd(words[5], 1, before);
    words[8] = 8;
}
