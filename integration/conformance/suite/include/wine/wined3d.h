// The suite asks whether it runs on wined3d, which it never does here.
#pragma once

enum wined3d_renderer { WINED3D_RENDERER_VULKAN };
