package io.getkloak;

import java.security.AlgorithmParameters;
import java.security.InvalidKeyException;
import java.security.Key;
import java.security.NoSuchAlgorithmException;
import java.security.Provider;
import java.security.SecureRandom;
import java.security.Security;
import java.security.spec.AlgorithmParameterSpec;
import javax.crypto.Cipher;
import javax.crypto.CipherSpi;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;

/**
 * Shows the JDK's TLS write keys to Kloak's probe.
 *
 * <p>A Cipher offers its first key to each provider in turn, and stays with the one that takes it.
 * This provider is first and takes none. So it sees each traffic key once, with the nonce of record
 * 0, which is the IV, and it encrypts nothing.
 */
public final class Agent extends Provider {
    private static final long serialVersionUID = 1;

    public static void premain(String options) {
        Security.insertProviderAt(new Agent(), 1);
    }

    private Agent() {
        super("Kloak", "1", "reports TLS keys, and implements nothing");
        putService(new Offer(this, "AES/GCM/NoPadding"));
        putService(new Offer(this, "ChaCha20-Poly1305"));
    }

    private static final class Offer extends Service {
        Offer(Provider provider, String algorithm) {
            super(provider, "Cipher", algorithm, Observer.class.getName(), null, null);
        }

        /** Only for the sending half of TLS: the application's own ciphers are none of Kloak's business. */
        @Override
        public Object newInstance(Object parameter) throws NoSuchAlgorithmException {
            if (!StackWalker.getInstance().walk(frames -> frames.limit(8).anyMatch(Offer::sealsRecord))) {
                throw new NoSuchAlgorithmException();
            }
            return new Observer();
        }

        private static boolean sealsRecord(StackWalker.StackFrame frame) {
            String name = frame.getClassName();
            return name.startsWith("sun.security.ssl.SSLCipher$") && name.endsWith("WriteCipher");
        }
    }

    private static final class Observer extends CipherSpi {
        @Override
        protected void engineInit(int mode, Key key, AlgorithmParameterSpec nonce, SecureRandom random)
                throws InvalidKeyException {
            byte[] secret = mode == Cipher.ENCRYPT_MODE ? key.getEncoded() : null;
            if (secret != null && nonce instanceof GCMParameterSpec) {
                report('G', ((GCMParameterSpec) nonce).getIV(), secret);
            } else if (secret != null && nonce instanceof IvParameterSpec) {
                report('C', ((IvParameterSpec) nonce).getIV(), secret);
            }
            throw new InvalidKeyException();
        }

        /**
         * Looks up a signal by a name that none has. The JVM hands the name to JVM_FindSignal, a
         * native function that nothing else calls often. The format is in bpf/keys/java.h.
         */
        private static void report(char cipher, byte[] iv, byte[] key) {
            StringBuilder name = new StringBuilder("kloak:").append(cipher).append((char) ('A' + key.length));
            for (byte[] part : new byte[][] {iv, key}) {
                for (byte b : part) {
                    name.append((char) ('a' + (b >> 4 & 15))).append((char) ('a' + (b & 15)));
                }
            }
            try {
                Class.forName("sun.misc.Signal").getConstructor(String.class).newInstance(name.toString());
            } catch (ReflectiveOperationException expected) {
                // There is no such signal. The message has the key in it, so it goes no further.
            }
        }

        // A Cipher that has been refused calls none of these.
        @Override protected void engineInit(int m, Key k, SecureRandom r) throws InvalidKeyException { throw new InvalidKeyException(); }
        @Override protected void engineInit(int m, Key k, AlgorithmParameters p, SecureRandom r) throws InvalidKeyException { throw new InvalidKeyException(); }
        @Override protected void engineSetMode(String m) { throw new UnsupportedOperationException(); }
        @Override protected void engineSetPadding(String p) { throw new UnsupportedOperationException(); }
        @Override protected int engineGetBlockSize() { throw new UnsupportedOperationException(); }
        @Override protected int engineGetOutputSize(int n) { throw new UnsupportedOperationException(); }
        @Override protected byte[] engineGetIV() { throw new UnsupportedOperationException(); }
        @Override protected AlgorithmParameters engineGetParameters() { throw new UnsupportedOperationException(); }
        @Override protected byte[] engineUpdate(byte[] b, int o, int n) { throw new UnsupportedOperationException(); }
        @Override protected int engineUpdate(byte[] b, int o, int n, byte[] t, int a) { throw new UnsupportedOperationException(); }
        @Override protected byte[] engineDoFinal(byte[] b, int o, int n) { throw new UnsupportedOperationException(); }
        @Override protected int engineDoFinal(byte[] b, int o, int n, byte[] t, int a) { throw new UnsupportedOperationException(); }
    }
}
