// Package headers has the HTTP headers that both the kernel and Go must know by name.
package headers

// Control lists those that decide how a request is read or answered, and so are never swapped in.
// Kind is of enum field_kind. A question mark matches any byte: behind CGI an underscore is as good as a hyphen.
var Control = []struct{ Name, Kind string }{
	{"host", "FIELD_HOST"},
	{"content-length", "FIELD_CONTENT_LENGTH"},
	{"transfer-encoding", "FIELD_TRANSFER_ENCODING"},
	{"upgrade", "FIELD_UPGRADE"},
	{"x?http?method", "FIELD_METHOD_OVERRIDE"},
	{"x?method?override", "FIELD_METHOD_OVERRIDE"},
	{"x?http?method?override", "FIELD_METHOD_OVERRIDE"},
	{"x?original?url", "FIELD_PATH_OVERRIDE"},
	{"x?rewrite?url", "FIELD_PATH_OVERRIDE"},
	{"accept-encoding", "FIELD_ACCEPT_ENCODING"},
	{"grpc-accept-encoding", "FIELD_ACCEPT_ENCODING"},
	{"connect-accept-encoding", "FIELD_ACCEPT_ENCODING"},
	{"sec-websocket-extensions", "FIELD_ACCEPT_ENCODING"},
}
