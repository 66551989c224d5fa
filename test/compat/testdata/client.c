// Sends its input over TLS, and prints the answer: client HOST:PORT
// It keeps to what OpenSSL and its forks have in common.
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

int main(int argc, char **argv)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	BIO *connection = BIO_new_connect(argv[1]);
	char data[4096];
	int size;

	SSL_CTX_set_default_verify_paths(context);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

	SSL *ssl = SSL_new(context);

	SSL_set_bio(ssl, connection, connection);
	SSL_set_tlsext_host_name(ssl, strtok(argv[1], ":"));
	if (SSL_connect(ssl) != 1 ||
	    SSL_write(ssl, data, fread(data, 1, sizeof(data), stdin)) <= 0 ||
	    (size = SSL_read(ssl, data, sizeof(data))) <= 0) {
		ERR_print_errors_fp(stderr);
		return 1;
	}
	for (; size > 0; size = SSL_read(ssl, data, sizeof(data)))
		fwrite(data, 1, size, stdout);
	return 0;
}
