package io.getkloak;

import java.security.AlgorithmParameters;
import java.security.InvalidKeyException;
import java.security.Key;
import java.security.SecureRandom;
import java.security.spec.AlgorithmParameterSpec;
import java.util.Arrays;
import javax.crypto.Cipher;
import javax.crypto.CipherSpi;
import javax.crypto.spec.GCMParameterSpec;
import javax.crypto.spec.IvParameterSpec;

/**
 * Reports write keys, and the read key of TLS 1.2, whose first record is still the handshake's.
 *
 * <p>A Cipher offers its first key to each provider in turn, and stays with the one that takes it.
 * This one takes none. So it sees each key once, with the nonce of record 0, and encrypts nothing.
 */
final class CipherObserver extends CipherSpi {
    private static final String RECORD_CIPHERS = "sun.security.ssl.SSLCipher$";
    private static final int SALT_SIZE = 4;

    static boolean isWanted() {
        return StackWalker.getInstance().walk(frames -> frames.limit(8).anyMatch(CipherObserver::isObserved));
    }

    private static boolean isObserved(StackWalker.StackFrame frame) {
        String name = frame.getClassName();
        return name.startsWith(RECORD_CIPHERS)
                && (name.endsWith("WriteCipher") || name.startsWith("T12", RECORD_CIPHERS.length()));
    }

    @Override
    protected void engineInit(int mode, Key key, AlgorithmParameterSpec nonce, SecureRandom random)
            throws InvalidKeyException {
        byte[] secret = key.getEncoded();
        if (secret != null && nonce instanceof GCMParameterSpec) {
            byte[] iv = ((GCMParameterSpec) nonce).getIV();
            if (mode == Cipher.DECRYPT_MODE) {
                // The peer chose the rest, and the probe knows a salt by the zeros after it.
                Arrays.fill(iv, SALT_SIZE, iv.length, (byte) 0);
            }
            Probe.report(Probe.AES_GCM, iv, secret);
        } else if (secret != null && nonce instanceof IvParameterSpec) {
            Probe.report(Probe.CHACHA20, ((IvParameterSpec) nonce).getIV(), secret);
        }
        throw new InvalidKeyException();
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
