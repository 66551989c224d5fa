"""client.py URL AUTHORIZATION"""
import sys
import urllib.request

print(urllib.request.urlopen(urllib.request.Request(sys.argv[1], headers={"Authorization": sys.argv[2]})).read())
