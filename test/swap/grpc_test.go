package swap_test

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"getkloak.io/kloak/test/testnet"
	"getkloak.io/kloak/test/testnet/dataplane"
)

const grpcCalls = 1000

func init() { testnet.Register("grpc-client", callGRPC) }

// callGRPC makes unary and streaming calls in turn, on one connection.
func callGRPC(args []string) error {
	conn, err := grpc.NewClient(args[0], grpc.WithTransportCredentials(credentials.NewTLS(nil)))
	if err != nil {
		return err
	}
	ctx := metadata.AppendToOutgoingContext(context.Background(), "authorization", "Bearer "+args[1])
	message := &emptypb.Empty{}
	for range grpcCalls {
		if err := conn.Invoke(ctx, "/test.Echo/Unary", message, message); err != nil {
			return err
		}
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, "/test.Echo/Stream")
		for i := 0; i < 3 && err == nil; i++ {
			err = errors.Join(stream.SendMsg(message), stream.RecvMsg(message))
		}
		if err != nil {
			return err
		}
		if err := errors.Join(stream.CloseSend(), stream.RecvMsg(message)); !errors.Is(err, io.EOF) {
			return errors.Join(errors.New("the stream did not end"), err)
		}
	}
	return conn.Close()
}

func TestGRPC(t *testing.T) {
	t.Parallel()
	host := testnet.NewHost(t)
	secret := dataplane.NewSecret(t, dataplane.Spec{Hosts: host.Name})
	var authorized atomic.Int32
	echo := func(_ any, stream grpc.ServerStream) error {
		if got := metadata.ValueFromIncomingContext(stream.Context(), "authorization"); !slices.Equal(got, []string{"Bearer " + secret.Value}) {
			return status.Errorf(codes.Unauthenticated, "call %d has the wrong token", authorized.Load()+1)
		}
		authorized.Add(1)
		for message := new(emptypb.Empty); stream.RecvMsg(message) == nil; {
			if err := stream.SendMsg(message); err != nil {
				return err
			}
		}
		return nil
	}
	config := &tls.Config{Certificates: []tls.Certificate{host.Certificate(t).TLS}}
	server := grpc.NewServer(grpc.Creds(credentials.NewTLS(config)), grpc.UnknownServiceHandler(echo))
	listener := testnet.Servers.Listen(t, firstAddress(host)+":443")
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	testnet.Output(t, dataplane.NewPod(t, secret).Program("grpc-client", host.Name+":443", secret.Placeholder))
	want(t, "the number of authorized calls", authorized.Load(), 2*grpcCalls)
}
