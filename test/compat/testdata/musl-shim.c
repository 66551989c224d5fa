// Lets programs that were built for musl use a C++ runtime that was built for glibc, since neither
// Debian nor conda-forge has one for musl. It is what that runtime asks for and musl lacks.
#include <locale.h>
#include <pthread.h>
#include <time.h>

char __cpu_model[16];

void __cpu_indicator_init(void)
{
}

// Without this name, the runtime takes the process for one with no threads, and leaves out locks.
int __pthread_key_create(pthread_key_t *key, void (*destructor)(void *))
{
	return pthread_key_create(key, destructor);
}

size_t __strftime_l(char *to, size_t size, const char *format, const struct tm *time,
		    locale_t locale)
{
	return strftime_l(to, size, format, time, locale);
}

// The runtime reads tables out of a locale, where glibc has them. To musl this is the C locale.
static struct {
	void *categories[13];
	const unsigned short *classes;
	const int *lower, *upper;
} c_locale;

const unsigned short **__ctype_b_loc(void);
const int **__ctype_tolower_loc(void);
const int **__ctype_toupper_loc(void);

void *__newlocale(int mask, const char *name, void *base)
{
	c_locale.classes = *__ctype_b_loc();
	c_locale.lower = *__ctype_tolower_loc();
	c_locale.upper = *__ctype_toupper_loc();
	return &c_locale;
}

void *__duplocale(void *locale)
{
	return locale;
}

void __freelocale(void *locale)
{
}
