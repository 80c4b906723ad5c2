package verify

import (
	"fmt"
	"net/http"
	"strconv"
)

// A refusal is why a request gets an error of the transport's own.
type refusal struct {
	status int
	code   string
	err    error
	// retry is set only if the request was not sent, and may fare better later.
	retry bool
}

func refuse(status int, code string, err error) *refusal {
	return &refusal{status: status, code: code, err: err}
}

func falseReceipt(err error) *refusal { return refuse(http.StatusBadGateway, "receipt_false", err) }

// refusalOf blames the guard only for what the log has established.
func refusalOf(err error, otherwise string) *refusal {
	switch {
	case isAbout(err, Receipt):
		return falseReceipt(err)
	case isVerdict(err) || isAbout(err, Enrolment):
		return refuse(http.StatusBadGateway, "guard_unapproved", err)
	}
	return refuse(http.StatusGatewayTimeout, otherwise, err)
}

// refused returns a response that holds nothing of the provider's.
func (x *exchange) refused(r *refusal) *http.Response {
	resp := &http.Response{StatusCode: r.status, Status: fmt.Sprintf("%d %s", r.status, http.StatusText(r.status)),
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Header: http.Header{}, Request: x.req}
	resp.Header.Set("Content-Type", typeJSON)
	resp.Header.Set(CheckHeader, "refused")
	resp.Header.Set("X-Should-Retry", strconv.FormatBool(r.retry))
	setBody(resp, x.api.Error(x.report(r)))
	return resp
}

// report logs a refusal, and returns what the caller is told.
func (x *exchange) report(r *refusal) (status int, code, message string) {
	x.options.Logger.Warn("refused", "code", r.code, "error", r.err)
	return r.status, r.code, fmt.Sprintf("Refused by the Rollcall client: %v.", r.err)
}
