"""Real HTTP clients. Each factory returns `send(name, timeout)`, with the client's retries on or off."""

import asyncio
import urllib.request
from functools import cache

import aiohttp
import boto3
import botocore.config
import httpx
import openai
import requests
import stripe
import urllib3


def create_requests_sender(url, has_retries, returns_response=False):
    session = requests.Session()
    session.trust_env = False
    if has_retries:  # requests has none by default; this is the usual way to add them.
        retry = urllib3.Retry(2, allowed_methods=None, status_forcelist=[500, 503])
        session.mount("http://", requests.adapters.HTTPAdapter(max_retries=retry))

    def send(name, timeout):
        response = session.post(url, name, timeout=timeout)
        return response if returns_response else response.raise_for_status()

    return send


def create_httpx_sender(url, has_retries, returns_response=False):
    client = httpx.Client(trust_env=False, verify=False, follow_redirects=True)

    def send(name, timeout):
        response = client.post(url, content=name, timeout=timeout)
        return response if returns_response else response.raise_for_status()

    return send


def create_urllib_sender(url, has_retries):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    return lambda name, timeout: opener.open(url, name.encode(), timeout).close()


def create_urllib3_sender(url, has_retries):
    pool = urllib3.PoolManager() if has_retries else urllib3.PoolManager(retries=False)
    # Its default policy retries a PUT after a lost response, but not a POST.
    return lambda name, timeout: pool.request("PUT", url, body=name, timeout=timeout)


def create_aiohttp_sender(url, has_retries):
    async def send(name, timeout):
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(timeout)) as session:
            (await session.post(url, data=name, raise_for_status=True)).close()

    return lambda name, timeout: asyncio.run(send(name, timeout))


def create_boto3_sender(url, has_retries):
    session = boto3.Session("dummy", "dummy", region_name="us-east-1")

    @cache
    def create_client(timeout):
        retries = None if has_retries else {"total_max_attempts": 1}
        config = botocore.config.Config(read_timeout=timeout, retries=retries, proxies={})
        return session.client("sqs", endpoint_url=url, config=config)

    return lambda name, timeout: create_client(timeout).send_message(QueueUrl=url, MessageBody=name)


def create_stripe_sender(url, has_retries):
    session = requests.Session()
    session.trust_env = False

    @cache
    def create_client(timeout):
        return stripe.StripeClient(
            "sk_test_dummy",
            base_addresses={"api": url},
            max_network_retries=stripe.max_network_retries if has_retries else 0,
            http_client=stripe.RequestsClient(timeout=timeout, session=session),
        )

    return lambda name, timeout: create_client(timeout).v1.refunds.create({"charge": name})


def create_openai_sender(url, has_retries):
    client = openai.OpenAI(
        api_key="dummy",
        base_url=url,
        max_retries=openai.DEFAULT_MAX_RETRIES if has_retries else 0,
        http_client=openai.DefaultHttpxClient(trust_env=False, verify=False),
    )
    return lambda name, timeout: client.vector_stores.create(name=name, timeout=timeout)
