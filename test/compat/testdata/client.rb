# client.rb URL AUTHORIZATION
require "net/http"

Net::HTTP.get_response(URI(ARGV[0]), { "Authorization" => ARGV[1] }).value
