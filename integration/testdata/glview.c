/* glview WIDTH HEIGHT STRIDE shows the XRGB dma-buf on descriptor 3 through
 * OpenGL, stretched over the screen, once for each line of standard input.
 * The rig has these libraries but not their headers, hence the declarations. */
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { uint32_t clock; uint16_t width, h[4], height, v[4]; uint32_t rest[11]; } mode;
typedef struct { int n_fbs; uint32_t *fbs; int n_crtcs; uint32_t *crtcs; int n_connectors; uint32_t *connectors; } resources;
typedef struct { uint32_t id, rest[7]; int n_modes; mode *modes; } connector;

resources *drmModeGetResources(int);
connector *drmModeGetConnector(int, uint32_t);
int drmModeAddFB(int, uint32_t, uint32_t, uint8_t, uint8_t, uint32_t, uint32_t, uint32_t *);
int drmModeSetCrtc(int, uint32_t, uint32_t, uint32_t, uint32_t, uint32_t *, int, mode *);

void *gbm_create_device(int), *gbm_surface_create(void *, uint32_t, uint32_t, uint32_t, uint32_t);
void *gbm_surface_lock_front_buffer(void *), gbm_surface_release_buffer(void *, void *);
uint32_t gbm_bo_get_stride(void *);
uint64_t gbm_bo_get_handle(void *);

void *eglGetPlatformDisplay(unsigned, void *, const intptr_t *), *eglGetProcAddress(const char *);
void *eglCreateContext(void *, void *, void *, const int *), *eglCreateWindowSurface(void *, void *, void *, const int *);
void *eglCreateImage(void *, void *, unsigned, void *, const intptr_t *);
unsigned eglInitialize(void *, int *, int *), eglGetConfigs(void *, void **, int, int *), eglGetConfigAttrib(void *, void *, int, int *);
unsigned eglMakeCurrent(void *, void *, void *, void *), eglSwapBuffers(void *, void *);

unsigned glCreateShader(unsigned), glCreateProgram(void), glGetError(void);
void glShaderSource(unsigned, int, const char **, const int *), glCompileShader(unsigned), glAttachShader(unsigned, unsigned);
void glLinkProgram(unsigned), glUseProgram(unsigned), glDrawArrays(unsigned, int, int);
void glBindTexture(unsigned, unsigned), glTexParameteri(unsigned, unsigned, int);
const char *glGetString(unsigned);

enum {
	XRGB8888 = 0x34325258, GBM_SCANOUT_AND_RENDERING = 5,
	EGL_NATIVE_VISUAL_ID = 0x302e, EGL_NONE = 0x3038, EGL_HEIGHT = 0x3056, EGL_WIDTH = 0x3057, EGL_MAJOR_VERSION = 0x3098,
	EGL_PLATFORM_GBM = 0x31d7, EGL_DMA_BUF = 0x3270, EGL_FOURCC, EGL_PLANE0_FD, EGL_PLANE0_OFFSET, EGL_PLANE0_PITCH,
	GL_TRIANGLES = 4, GL_TEXTURE_2D = 0xde1, GL_RENDERER = 0x1f01, GL_NEAREST = 0x2600, GL_MAG_FILTER = 0x2800, GL_MIN_FILTER,
	GL_FRAGMENT_SHADER = 0x8b30, GL_VERTEX_SHADER,
};

#define MUST(ok) do { if (!(ok)) { fprintf(stderr, "glview: failed: %s\n", #ok); exit(1); } } while (0)

static void attach(unsigned program, unsigned kind, const char *source)
{
	unsigned shader = glCreateShader(kind);
	glShaderSource(shader, 1, &source, NULL);
	glCompileShader(shader);
	glAttachShader(program, shader);
}

static void *xrgb_config(void *display)
{
	void *configs[512];
	int n = 0, visual = 0;
	eglGetConfigs(display, configs, 512, &n);
	for (int i = 0; i < n; i++)
		if (eglGetConfigAttrib(display, configs[i], EGL_NATIVE_VISUAL_ID, &visual) && visual == XRGB8888)
			return configs[i];
	return NULL;
}

int main(int argc, char **argv)
{
	MUST(argc == 4);
	int card = open("/dev/dri/card0", O_RDWR);
	resources *kms;
	connector *output;
	MUST((kms = drmModeGetResources(card)) && (output = drmModeGetConnector(card, kms->connectors[0])) && output->n_modes);
	mode *size = &output->modes[0];

	void *gbm, *window, *display, *config, *context, *surface, *image;
	MUST((gbm = gbm_create_device(card)) && (window = gbm_surface_create(gbm, size->width, size->height, XRGB8888, GBM_SCANOUT_AND_RENDERING)));
	MUST((display = eglGetPlatformDisplay(EGL_PLATFORM_GBM, gbm, NULL)) && eglInitialize(display, NULL, NULL) && (config = xrgb_config(display)));
	MUST(context = eglCreateContext(display, config, NULL, (int[]){EGL_MAJOR_VERSION, 3, EGL_NONE}));
	MUST((surface = eglCreateWindowSurface(display, config, window, NULL)) && eglMakeCurrent(display, surface, surface, context));
	printf("renderer %s\n", glGetString(GL_RENDERER));

	MUST(image = eglCreateImage(display, NULL, EGL_DMA_BUF, NULL, (intptr_t[]){
		EGL_WIDTH, atoi(argv[1]), EGL_HEIGHT, atoi(argv[2]), EGL_PLANE0_PITCH, atoi(argv[3]),
		EGL_FOURCC, XRGB8888, EGL_PLANE0_FD, 3, EGL_PLANE0_OFFSET, 0, EGL_NONE}));
	glBindTexture(GL_TEXTURE_2D, 1);
	((void (*)(unsigned, void *))eglGetProcAddress("glEGLImageTargetTexture2DOES"))(GL_TEXTURE_2D, image);
	glTexParameteri(GL_TEXTURE_2D, GL_MIN_FILTER, GL_NEAREST);
	glTexParameteri(GL_TEXTURE_2D, GL_MAG_FILTER, GL_NEAREST);

	unsigned program = glCreateProgram();
	attach(program, GL_VERTEX_SHADER, "#version 300 es\nout vec2 at;\n"
		"void main() { at = vec2(gl_VertexID & 1, gl_VertexID >> 1) * 2.0; gl_Position = vec4(at.x * 2.0 - 1.0, 1.0 - at.y * 2.0, 0, 1); }");
	attach(program, GL_FRAGMENT_SHADER, "#version 300 es\nin highp vec2 at; out lowp vec4 color; uniform sampler2D picture;\n"
		"void main() { color = texture(picture, at); }");
	glLinkProgram(program);
	glUseProgram(program);

	char line[64];
	for (void *shown = NULL, *next; fgets(line, sizeof line, stdin); shown = next) {
		uint32_t framebuffer;
		glDrawArrays(GL_TRIANGLES, 0, 3);
		MUST(!glGetError() && eglSwapBuffers(display, surface) && (next = gbm_surface_lock_front_buffer(window)));
		MUST(!drmModeAddFB(card, size->width, size->height, 24, 32, gbm_bo_get_stride(next), gbm_bo_get_handle(next), &framebuffer));
		MUST(!drmModeSetCrtc(card, kms->crtcs[0], framebuffer, 0, 0, &output->id, 1, size));
		if (shown)
			gbm_surface_release_buffer(window, shown);
		printf("shown %s", line);
		fflush(stdout);
	}
	return 0;
}
