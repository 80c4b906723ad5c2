package log

// HTTPClient lets a test replace the network.
var HTTPClient = httpClient
