<?php
// client.php URL AUTHORIZATION
$context = stream_context_create(["http" => ["header" => "Authorization: $argv[2]"]]);
exit(readfile($argv[1], false, $context) === false ? 1 : 0);
