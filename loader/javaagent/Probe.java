package io.getkloak;

/** Hands a key to Kloak's probe. The format is in bpf/keys/java.h. */
final class Probe {
    static final char AES_GCM = 'G';
    static final char CHACHA20 = 'C';

    private Probe() {}

    /**
     * Looks up a signal by a name that none has. The JVM hands the name to JVM_FindSignal, a native
     * function that nothing else calls often.
     */
    static void report(char cipher, byte[] iv, byte[] key) {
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
}
