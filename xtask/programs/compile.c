/* Behaves as `wavetank compile` does, through the C interface. */
#include <stdio.h>
#include <stdlib.h>
#include <wavetank.h>

int main(int count, char **words) {
    char *output, *error;
    size_t size;
    if (wavetank_compile(1, NULL, NULL, NULL, NULL) != 2)
        return 99;
    int status = wavetank_compile(count - 1, (const char *const *)words + 1, &output, &size, &error);
    fwrite(output, 1, size, stdout);
    if (error)
        fprintf(stderr, "wavetank: %s\n", error);
    free(output);
    free(error);
    return status;
}
