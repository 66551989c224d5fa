// Resolves a name with the C library, prints its addresses, and tries each until one connects.
// The last line is what that server said.
#include <netdb.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *all;
	char text[64] = "";
	int error = argc == 3 ? getaddrinfo(argv[1], argv[2], &hints, &all) : EAI_NONAME;

	if (error) {
		fprintf(stderr, "getaddrinfo: %s\n", gai_strerror(error));
		return 1;
	}
	for (struct addrinfo *a = all; a; a = a->ai_next) {
		getnameinfo(a->ai_addr, a->ai_addrlen, text, sizeof(text), NULL, 0, NI_NUMERICHOST);
		puts(text);
	}
	for (struct addrinfo *a = all; a; a = a->ai_next) {
		int fd = socket(a->ai_family, a->ai_socktype, 0);
		int size =
		    connect(fd, a->ai_addr, a->ai_addrlen) ? 0 : read(fd, text, sizeof(text));

		if (size > 0) {
			printf("%.*s\n", size, text);
			return 0;
		}
		close(fd);
	}
	perror("connect");
	return 1;
}
