package io.getkloak;

import java.security.NoSuchAlgorithmException;
import java.security.Provider;
import java.security.Security;

/**
 * Shows the JDK's TLS keys to Kloak's probe.
 *
 * <p>This provider is first, and offers its observers only to the JDK's TLS: the application's own
 * keys are none of Kloak's business.
 */
public final class Agent extends Provider {
    private static final long serialVersionUID = 1;

    public static void premain(String options) {
        Security.insertProviderAt(new Agent(), 1);
    }

    private Agent() {
        super("Kloak", "1", "reports TLS keys, and implements nothing");
        putService(new CipherOffer(this, "AES/GCM/NoPadding"));
        putService(new CipherOffer(this, "ChaCha20-Poly1305"));
    }

    /** Decides on a Mac here, since a refusal by exception would slow each of the application's own. */
    @Override
    public Service getService(String type, String algorithm) {
        if (!"Mac".equals(type)) {
            return super.getService(type, algorithm);
        }
        boolean isOfTLS = "HmacSHA256".equals(algorithm) || "HmacSHA384".equals(algorithm);
        return isOfTLS && MacObserver.isWanted() ? new MacOffer(this, algorithm) : null;
    }

    private static final class CipherOffer extends Service {
        CipherOffer(Provider provider, String algorithm) {
            super(provider, "Cipher", algorithm, "io.getkloak.CipherObserver", null, null);
        }

        @Override
        public Object newInstance(Object parameter) throws NoSuchAlgorithmException {
            if (!CipherObserver.isWanted()) {
                throw new NoSuchAlgorithmException();
            }
            return new CipherObserver();
        }
    }

    private static final class MacOffer extends Service {
        MacOffer(Provider provider, String algorithm) {
            super(provider, "Mac", algorithm, "io.getkloak.MacObserver", null, null);
        }

        @Override
        public Object newInstance(Object parameter) throws NoSuchAlgorithmException {
            return new MacObserver(getAlgorithm());
        }
    }
}
