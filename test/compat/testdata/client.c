// Sends its input over TLS, and reads the answer: client HOST:PORT
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <string.h>

int main(int argc, char **argv)
{
	SSL_CTX *context = SSL_CTX_new(TLS_client_method());
	char data[4096];
	SSL *ssl;

	SSL_CTX_set_default_verify_paths(context);
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);

	BIO *connection = BIO_new_ssl_connect(context);

	BIO_set_conn_hostname(connection, argv[1]);
	BIO_get_ssl(connection, &ssl);
	SSL_set_tlsext_host_name(ssl, strtok(argv[1], ":"));
	if (BIO_write(connection, data, fread(data, 1, sizeof(data), stdin)) > 0 &&
	    BIO_read(connection, data, sizeof(data)) > 0)
		return 0;
	ERR_print_errors_fp(stderr);
	return 1;
}
