/* Behaves as `wavetank compile ...` and `wavetank translate --to G - -o -` do, through the C interface. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <wavetank.h>

int main(int count, char **words) {
    char *output, *error;
    size_t size;
    if (wavetank_compile(1, NULL, NULL, NULL, NULL) != 2)
        return 99;
    static char code[1 << 20];
    int status = strcmp(words[1], "translate")
                     ? wavetank_compile(count - 2, (const char *const *)words + 2, &output, &size, &error)
                     : wavetank_translate(code, fread(code, 1, sizeof code, stdin), words[3], &output, &size, &error);
    fwrite(output, 1, size, stdout);
    if (error)
        fprintf(stderr, "wavetank: %s\n", error);
    free(output);
    free(error);
    return status;
}
