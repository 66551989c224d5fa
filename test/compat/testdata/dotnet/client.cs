// client URL AUTHORIZATION
using var client = new HttpClient { DefaultRequestVersion = new Version(2, 0) };
client.DefaultRequestHeaders.Add("Authorization", args[1]);
Console.WriteLine(await client.GetStringAsync(args[0]));
