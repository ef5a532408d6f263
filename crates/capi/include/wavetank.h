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

#ifdef __cplusplus
}
#endif

#endif
