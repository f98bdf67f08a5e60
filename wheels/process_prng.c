/* Windows 10's ProcessPrng, which Wine 8 lacks. Rust imports it, and so polars and calamine do. */
#include <windows.h>
#include <ntsecapi.h>

__declspec(dllexport) BOOL WINAPI ProcessPrng(BYTE *data, SIZE_T size) {
    return RtlGenRandom(data, (ULONG)size);
}
