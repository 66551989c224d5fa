package relay

import (
	"cmp"
	"errors"
	"io"
	"net"
	"time"

	"golang.org/x/sys/unix"
)

// A fast stream is taken in batches, since to wake the relay and the reader for each record costs
// more than to move it. Bytes wait for their batch no longer than batchTime.
const (
	batchSize = 256 << 10
	batchTime = 200 * time.Microsecond
	fastAbove = 16 << 10 // bytes at a time
)

// forwardBulk moves the rest of a stream without a copy. It ends with an error, or io.EOF.
func forwardBulk(to, from *net.TCPConn) error {
	source, err := from.SyscallConn()
	for err == nil {
		var waiting int
		waitErr := source.Read(func(fd uintptr) bool {
			waiting, err = bytesWaiting(int(fd))
			return !errors.Is(err, unix.EAGAIN)
		})
		if err = cmp.Or(waitErr, err); err == nil {
			// With none waiting, this finds the end.
			_, err = io.CopyN(to, from, int64(max(waiting, 1)))
		}
		if err == nil && waiting > fastAbove {
			err = control(source, awaitBatch)
		}
	}
	return err
}

// bytesWaiting fails with EAGAIN if more may come.
func bytesWaiting(fd int) (int, error) {
	if _, _, err := unix.Recvfrom(fd, make([]byte, 1), unix.MSG_PEEK); err != nil {
		return 0, err
	}
	return unix.IoctlGetInt(fd, unix.SIOCINQ)
}

func awaitBatch(fd int) error {
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, batchSize); err != nil {
		return err
	}
	limit := unix.NsecToTimespec(batchTime.Nanoseconds())
	_, _ = unix.Ppoll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, &limit, nil) // a signal only ends the wait
	return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVLOWAT, 1)
}
