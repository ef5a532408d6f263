/* wavetank's C interface. Link with -lwavetank_capi. */
#ifndef WAVETANK_H
#define WAVETANK_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Does what `wavetank compile` does with the `count` words of `arguments`, and returns its exit status: 0 if all went
 * well, 1 if it did not, and 2 if the arguments cannot be read.
 *
 * `*output` gets what the command would print, which with `-o -` includes the result, and `*size` its length. `*error`
 * gets the error's text, or NULL. Both end in a zero byte, and the caller frees them with free(). Any of the three
 * pointers can be NULL. Several threads can call this at once. */
int wavetank_compile(int count, const char *const *arguments, char **output, size_t *size, char **error);

/* Does what `wavetank translate --to HOST` does with the `length` bytes at `code`. Returns 0 if all went well, 1 if the
 * code is refused, and 2 if `code` or `host` is NULL or `host` names no GPU. The last three are as above: `*output`
 * gets the translated file, which is empty unless all went well. */
int wavetank_translate(const void *code, size_t length, const char *host, char **output, size_t *size, char **error);

#ifdef __cplusplus
}
#endif

#endif
