// The benchmark's OpenSSL client. It is used as ../client is, and knows `connect` and
// `empty-write`.

#include <netdb.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

static const char *host, *port, *cipher;
static char requests[8 << 20];
static size_t requests_size;
static SSL_CTX *context;

static void require(int holds, const char *what)
{
	if (holds)
		return;
	fprintf(stderr, "failed: %s\n", what);
	ERR_print_errors_fp(stderr);
	exit(1);
}

static long long now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static SSL *dial(void)
{
	struct addrinfo hints = {.ai_socktype = SOCK_STREAM}, *found;

	require(!getaddrinfo(host, port, &hints, &found), "look the host up");

	int fd = socket(found->ai_family, SOCK_STREAM, 0);
	SSL *ssl = SSL_new(context);

	require(!setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) &&
		    !connect(fd, found->ai_addr, found->ai_addrlen),
		"connect");
	freeaddrinfo(found);
	require(ssl && SSL_set_fd(ssl, fd) && SSL_set_tlsext_host_name(ssl, host) &&
		    SSL_set1_host(ssl, host) && SSL_connect(ssl) == 1,
		"shake hands");
	require(!strcmp(SSL_get_cipher_name(ssl), cipher), "agree on the cipher");
	return ssl;
}

static const char *next_request(void)
{
	static size_t at;
	const char *request = requests + at;

	at += strlen(request) + 1;
	at = at < requests_size ? at : 0;
	return request;
}

// A body is a JSON list, which has one closing bracket.
static int is_whole(const char *response)
{
	const char *end = strchr(response, ']');

	return end && (!strstr(response, "chunked") || strstr(end, "\r\n0\r\n\r\n"));
}

// Returns when the response had come.
static long long connect_and_request(void)
{
	char response[16384] = "";
	const char *request = next_request();
	SSL *ssl = dial();

	require(SSL_write(ssl, request, strlen(request)) > 0, "make the request");
	for (int have = 0, got; !is_whole(response); have += got) {
		got = SSL_read(ssl, response + have, sizeof(response) - 1 - have);
		require(got > 0 && !strncmp(response, "HTTP/1.1 200 ", 13), response);
	}

	long long end = now();

	SSL_shutdown(ssl);
	close(SSL_get_fd(ssl));
	SSL_free(ssl);
	return end;
}

static long long write_nothing(SSL *ssl, int times)
{
	while (times--)
		require(SSL_write(ssl, "", 0) == 0, "write nothing");
	return now();
}

int main(int argc, char **argv)
{
	FILE *file = fopen(getenv("REQUESTS") ?: "", "r");

	require(argc == 6 && file, "usage: REQUESTS=FILE client WORK HOST PORT CIPHER SIZE");
	requests_size = fread(requests, 1, sizeof(requests) - 1, file);
	require(feof(file), "read all of $REQUESTS");
	host = argv[2], port = argv[3], cipher = argv[4];
	context = SSL_CTX_new(TLS_client_method());
	require(context && SSL_CTX_load_verify_locations(context, getenv("SSL_CERT_FILE"), NULL),
		"read $SSL_CERT_FILE");
	// A machine's openssl.cnf may prefer a slow group, beside which any added cost looks small.
	require(SSL_CTX_set1_groups_list(context, "X25519"), "choose X25519");
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

	SSL *kept = strcmp(argv[1], "empty-write") ? NULL : dial();

	for (int count; scanf("%d", &count) == 1;) {
		while (count--) {
			long long start = now();
			long long end =
			    kept ? write_nothing(kept, atoi(argv[5])) : connect_and_request();

			printf("%lld ", end - start);
		}
		putchar('\n');
		fflush(stdout);
	}
	return 0;
}
