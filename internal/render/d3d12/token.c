// The vtable of a token: IUnknown's methods, each of which is a function of token_unsafe.go.
#include "_cgo_export.h"

void *nereid_token_vtable[] = {nereidTokenQuery, nereidTokenAddRef, nereidTokenRelease};
