import java.io.FileInputStream;
import java.net.URI;
import java.net.http.HttpClient;
import java.net.http.HttpRequest;
import java.net.http.HttpResponse;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.crypto.Cipher;
import javax.crypto.Mac;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** Client URL AUTHORIZATION */
public class Client {
    public static void main(String[] args) throws Exception {
        for (String algorithm : new String[] {"AES/GCM/NoPadding", "ChaCha20-Poly1305"}) {
            if (!Cipher.getInstance(algorithm).getProvider().getName().equals("SunJCE")) {
                throw new AssertionError("the agent has changed the application's own " + algorithm);
            }
        }

        if (!Mac.getInstance("HmacSHA256").getProvider().getName().equals("SunJCE")) {
            throw new AssertionError("the agent has changed the application's own HMAC");
        }

        KeyStore roots = KeyStore.getInstance("PKCS12");
        roots.load(null);
        roots.setCertificateEntry("test", CertificateFactory.getInstance("X.509")
                .generateCertificate(new FileInputStream(System.getenv("SSL_CERT_FILE"))));
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(roots);
        SSLContext context = SSLContext.getInstance("TLS");
        context.init(null, trust.getTrustManagers(), null);

        HttpRequest request = HttpRequest.newBuilder(URI.create(args[0])).header("Authorization", args[1]).build();
        HttpResponse<String> response =
                HttpClient.newBuilder().sslContext(context).build().send(request, HttpResponse.BodyHandlers.ofString());
        System.out.println(response.body());
        System.exit(response.statusCode() == 200 ? 0 : 1);
    }
}
