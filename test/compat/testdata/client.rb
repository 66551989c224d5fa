# client.rb URL AUTHORIZATION
require "net/http"

puts Net::HTTP.get_response(URI(ARGV[0]), { "Authorization" => ARGV[1] }).tap(&:value).body
