package io.getkloak;

import java.io.ByteArrayOutputStream;
import java.nio.charset.StandardCharsets;
import java.security.InvalidAlgorithmParameterException;
import java.security.InvalidKeyException;
import java.security.Key;
import java.security.NoSuchAlgorithmException;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Arrays;
import javax.crypto.Mac;
import javax.crypto.MacSpi;

/**
 * Reports the read keys of TLS 1.3 as HKDF makes them. Their Cipher is given its key only with the
 * first record, and the kernel must read that record before the JVM does.
 *
 * <p>Older JDKs choose a Mac's provider before they give it a key, so this one cannot look and
 * refuse. It passes each call on to the provider that would have had it.
 */
final class MacObserver extends MacSpi {
    private static final String TLS = "sun.security.ssl.";
    private static final int IV_SIZE = 12;
    private static final int SHA256_SIZE = 32;

    private final Mac mac;
    private final ByteArrayOutputStream message = new ByteArrayOutputStream();

    MacObserver(String algorithm) throws NoSuchAlgorithmException {
        mac = Mac.getInstance(algorithm);
    }

    /**
     * Tells whether the JDK is making keys for a peer's Finished or KeyUpdate. The walk ends at the
     * first frame that is not the JDK's, such as the constructor's above. Java 11 asks through JsseJce.
     */
    static boolean isWanted() {
        Object[] callers = StackWalker.getInstance().walk(frames -> frames.map(StackWalker.StackFrame::getClassName)
                .dropWhile(name -> name.startsWith("io.getkloak."))
                .takeWhile(name -> name.startsWith("sun.") || name.startsWith("javax.crypto.") || name.startsWith("com.sun.crypto."))
                .filter(name -> name.startsWith(TLS) && !name.equals(TLS + "HKDF") && !name.equals(TLS + "JsseJce"))
                .limit(2)
                .toArray());
        return callers.length == 2
                && callers[0].equals(TLS + "SSLTrafficKeyDerivation$T13TrafficKeyDerivation")
                && (callers[1].equals(TLS + "Finished$T13FinishedConsumer") || callers[1].equals(TLS + "KeyUpdate$KeyUpdateConsumer"));
    }

    /** Gives the message of HKDF-Expand-Label (RFC 8446, 7.1) with no context, for at most one digest. */
    private static byte[] expansion(String label, int length) {
        return new StringBuilder().append('\0').append((char) length).append((char) label.length()).append(label)
                .append("\0\1").toString().getBytes(StandardCharsets.US_ASCII);
    }

    @Override
    protected byte[] engineDoFinal() {
        byte[] input = message.toByteArray();
        byte[] digest = mac.doFinal(input);
        message.reset();
        for (int length : new int[] {16, 32}) {
            if (Arrays.equals(input, expansion("tls13 key", length))) {
                // No suite pairs AES-256 with SHA-256.
                char cipher = length == 32 && digest.length == SHA256_SIZE ? Probe.CHACHA20 : Probe.AES_GCM;
                byte[] iv = Arrays.copyOf(mac.doFinal(expansion("tls13 iv", IV_SIZE)), IV_SIZE);
                Probe.report(cipher, iv, Arrays.copyOf(digest, length));
            }
        }
        return digest;
    }

    @Override
    protected void engineInit(Key key, AlgorithmParameterSpec parameters)
            throws InvalidKeyException, InvalidAlgorithmParameterException {
        message.reset();
        mac.init(key, parameters);
    }

    @Override protected int engineGetMacLength() { return mac.getMacLength(); }
    @Override protected void engineUpdate(byte b) { message.write(b); }
    @Override protected void engineUpdate(byte[] b, int offset, int length) { message.write(b, offset, length); }
    @Override protected void engineReset() { message.reset(); }
}
