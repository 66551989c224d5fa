import java.io.FileInputStream;
import java.net.URI;
import java.security.KeyStore;
import java.security.cert.CertificateFactory;
import javax.net.ssl.HttpsURLConnection;
import javax.net.ssl.SSLContext;
import javax.net.ssl.TrustManagerFactory;

/** Prints two properties, and sends $KEY to a URL as its first request. It knows nothing of Kloak. */
public class Client {
    public static void main(String[] args) throws Exception {
        System.out.println("image=" + System.getProperty("image") + " pod=" + System.getProperty("pod"));

        KeyStore roots = KeyStore.getInstance("JKS");
        roots.load(null, null);
        roots.setCertificateEntry("test", CertificateFactory.getInstance("X.509")
                .generateCertificate(new FileInputStream("/etc/ssl/certs/ca-certificates.crt")));
        TrustManagerFactory trust = TrustManagerFactory.getInstance("PKIX");
        trust.init(roots);
        SSLContext tls = SSLContext.getInstance("TLS");
        tls.init(null, trust.getTrustManagers(), null);

        HttpsURLConnection request = (HttpsURLConnection) URI.create(args[0]).toURL().openConnection();
        request.setSSLSocketFactory(tls.getSocketFactory());
        request.setRequestProperty("Authorization", "Bearer " + System.getenv("KEY"));
        System.out.println(request.getResponseCode());
    }
}
