// The password of a login to Redis or PostgreSQL. Their framing is followed only to tell that from
// all else, which a server may store or send back. Past anything unexpected, nothing is a login.
#include "private.h"

#define REDIS_LINE_MAX 24
#define POSTGRESQL_HEADER_SIZE 5 // a message's type and length
#define POSTGRESQL_STARTUP_HEADER_SIZE 8
#define POSTGRESQL_STARTUP_MAX 10000

// What the next piece of framing brings. The numbers keep clear of the HTTP parsers'.
enum login_state {
	LOGIN_NONE = 0,
	REDIS_ANY = 16, // a command, or an argument of no interest
	REDIS_NAME = 17,
	REDIS_HELLO_VERSION = 18,
	REDIS_HELLO_OPTION = 19,
	REDIS_USER = 20,
	REDIS_PASSWORD = 21,
	POSTGRESQL_STARTUP = 22,
	POSTGRESQL_PASSWORD = 23,
};

INLINE enum step login_enter(struct connection *c, enum login_state next, u64 length, u32 place)
{
	c->parser.state = next;
	c->parser.left = length;
	c->parser.place = place;
	c->parser.request.body_seen = false;
	return STEP_ON;
}

INLINE enum step login_end(struct connection *c)
{
	c->parser.protocol = PROTOCOL_OTHER;
	return login_enter(c, LOGIN_NONE, UNFRAMED, PLACE_ANYWHERE);
}

// login_begin goes by a stream's first byte.
INLINE enum step login_begin(struct connection *c, u8 first)
{
	c->parser.protocol = PROTOCOL_LOGIN;
	if (!(c->destination.places & PLACE_LOGIN) || (first && first != '*'))
		return login_end(c);
	return login_enter(c, first ? REDIS_ANY : POSTGRESQL_STARTUP, 0, PLACE_ANYWHERE);
}

// redis_after gives what follows an argument, in `AUTH [user] password` and in
// `HELLO version AUTH user password …`. A wrong password is never logged, but a user is.
INLINE enum login_state redis_after(const struct parser *p, const u8 *argument)
{
	u64 left = p->request.content_length;
	bool is_auth = starts_with_any_case(argument, "auth\r");

	switch (p->state) {
	case REDIS_NAME:
		if (is_auth)
			return left == 1 ? REDIS_PASSWORD : left == 2 ? REDIS_USER : REDIS_ANY;
		return starts_with_any_case(argument, "hello\r") ? REDIS_HELLO_VERSION : REDIS_ANY;
	case REDIS_HELLO_VERSION:
		// With any other, Redis gives up before it has hidden the password from MONITOR.
		return argument[0] == '2' || argument[0] == '3' ? REDIS_HELLO_OPTION : REDIS_ANY;
	case REDIS_HELLO_OPTION:
		return is_auth ? REDIS_USER : REDIS_ANY;
	case REDIS_USER:
		return REDIS_PASSWORD;
	default:
		return REDIS_ANY;
	}
}

INLINE u32 redis_keyword_length(u8 first)
{
	return is_digit(first) ? 1 : to_lower(first) == 'a' ? LENGTH("auth") : LENGTH("hello");
}

// redis_framing reads one line of a command, which is an array of bulk strings in RESP.
GLOBAL enum step redis_framing(struct connection *c, struct request_work *w)
{
	if (!c || !w)
		return STEP_FAIL;

	struct parser *p = &c->parser;
	struct ahead *a = &w->ahead;
	u64 *arguments = &p->request.content_length;
	u32 line = a->at, end = text_find_below(&a->text, line, a->have, ' ');

	if (end + LENGTH("\r\n") > a->have)
		return a->have < line + REDIS_LINE_MAX ? STEP_MORE : login_end(c);
	// The end of an argument is consumed alone, since the next may come under another key.
	if (p->padding) {
		if (!starts_with(ahead_here(&w->tls), "\r\n"))
			return login_end(c);
		a->at += p->padding;
		p->padding = 0;
		return STEP_ON;
	}

	s64 number = text_number(&a->text, line + 1, end);

	if (number < 0 || *text_at(&a->text, line) != (*arguments ? '$' : '*') ||
	    !starts_with(text_at(&a->text, end), "\r\n"))
		return login_end(c);
	end += LENGTH("\r\n");
	if (!*arguments) {
		a->at = end;
		*arguments = number;
		return login_enter(c, REDIS_NAME, 0, PLACE_ANYWHERE);
	}

	bool is_keyword = p->state >= REDIS_NAME && p->state <= REDIS_HELLO_OPTION;

	if (is_keyword && number <= LENGTH("hello") && end + number >= a->have)
		return STEP_MORE;
	a->at = end;
	p->padding = LENGTH("\r\n");
	--*arguments;
	// A keyword is known by the CR after it, which must be the framing's.
	if (is_keyword && number != redis_keyword_length(ahead_here(&w->tls)[0]))
		return login_enter(c, REDIS_ANY, number, PLACE_ANYWHERE);
	return login_enter(c, redis_after(p, ahead_here(&w->tls)), number,
			   p->state == REDIS_PASSWORD ? PLACE_LOGIN : PLACE_ANYWHERE);
}

// postgresql_framing reads the StartupMessage of protocol 3, and the PasswordMessage after it.
GLOBAL enum step postgresql_framing(struct connection *c, struct request_work *w)
{
	u32 i;

	if (!c || !w)
		return STEP_FAIL;

	const u8 *header = ahead_here(&w->tls);

	if (c->parser.state == POSTGRESQL_PASSWORD) {
		if (ahead_left(&w->tls) < POSTGRESQL_HEADER_SIZE)
			return STEP_MORE;

		u32 length = load_be16(header + 3);

		if (header[0] != 'p' || load_be16(header + 1) || length <= sizeof(u32))
			return login_end(c);
		w->ahead.at += POSTGRESQL_HEADER_SIZE;
		return login_enter(c, LOGIN_NONE, length - sizeof(u32), PLACE_LOGIN);
	}
	if (ahead_left(&w->tls) < POSTGRESQL_STARTUP_HEADER_SIZE)
		return STEP_MORE;

	u32 length = load_be16(header + 2);

	if (load_be16(header) || load_be16(header + 4) != 3 ||
	    length < POSTGRESQL_STARTUP_HEADER_SIZE || length > POSTGRESQL_STARTUP_MAX)
		return login_end(c);
	if (ahead_left(&w->tls) < length)
		return STEP_MORE;
	// Redis would read what follows a newline as a command, with the password as its argument.
	for_range (i, POSTGRESQL_STARTUP_HEADER_SIZE, length)
		if (*text_at(&w->ahead.text, w->ahead.at + i) == '\n')
			return login_end(c);
	return login_enter(c, POSTGRESQL_PASSWORD, length, PLACE_ANYWHERE);
}

// login_framing is called where a piece of content has ended.
INLINE enum step login_framing(struct connection *c, struct request_work *w)
{
	if (c->parser.state == LOGIN_NONE)
		return login_end(c);
	return c->parser.state >= POSTGRESQL_STARTUP ? postgresql_framing(c, w)
						     : redis_framing(c, w);
}

// login_note_hash recognises the answer to PostgreSQL's SCRAM or MD5 challenge, with the message's
// header or after it.
GLOBAL int login_note_hash(struct connection *c, struct request_work *w)
{
	if (!c || !w || ahead_left(&w->tls) < POSTGRESQL_HEADER_SIZE + LENGTH("SCRAM-SHA-"))
		return 0;

	const u8 *here = ahead_here(&w->tls);
	bool is_password = c->parser.state == LOGIN_NONE && c->parser.place == PLACE_LOGIN;

	if (!is_password && !starts_with(here, "p\0\0"))
		return 0;

	const u8 *answer = is_password ? here : here + POSTGRESQL_HEADER_SIZE;

	if (starts_with(answer, "SCRAM-SHA-") || starts_with(answer, "md5"))
		evidence_sign(c, SIGN_HASHED_LOGIN);
	return 0;
}

// login_content searches what has been decrypted anyway, which is cheaper than to skip it.
INLINE enum step login_content(struct connection *c, struct request_work *w)
{
	login_note_hash(c, w);
	// A PostgreSQL password is a message's first string. A second is SCRAM's, which the server
	// sends back.
	if (c->parser.state == LOGIN_NONE && c->parser.place == PLACE_LOGIN) {
		u32 to = content_end(c, &w->framing),
		    end = text_find_below(&w->ahead.text, w->ahead.at, to, ' ');

		if (end < to) {
			if (scan(c, &w->secret, end, false))
				return swap_here(c, &w->secret);
			c->parser.place = PLACE_ANYWHERE;
		}
	}
	// A StartupMessage was checked as a whole, so no part of it may be resent differently.
	if (c->parser.left > ahead_left(&w->tls) && c->parser.state != POSTGRESQL_PASSWORD)
		return body_step(c, &w->secret);
	return ahead_left(&w->tls) ? scan_content(c, &w->secret) : STEP_MORE;
}
