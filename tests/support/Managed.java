import java.net.URI;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.format.DateTimeFormatter;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Set;
import javax.security.auth.callback.Callback;
import javax.security.auth.callback.UnsupportedCallbackException;
import javax.security.auth.login.AppConfigurationEntry;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.common.security.auth.AuthenticateCallbackHandler;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerToken;
import org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallback;
import org.apache.kafka.server.policy.AlterConfigPolicy;

/** Plug-ins with which a broker refuses what MSK Serverless is documented to refuse. */
public class Managed {
    public static class Policy implements AlterConfigPolicy {
        static final Set<String> EDITABLE = Set.of(
            "cleanup.policy", "compression.type", "max.message.bytes", "message.timestamp.type",
            "retention.bytes", "retention.ms");

        // Kafka asks this of a new topic too. So, unlike on MSK, cleanup.policy can also be changed later.
        public void validate(RequestMetadata request) {
            if (request.resource().name().startsWith("__")) return;
            request.configs().forEach((name, value) -> {
                if (!EDITABLE.contains(name)) throw new PolicyViolationException(name + " cannot be set");
                if (name.equals("max.message.bytes") && Long.parseLong(value) > 8388608)
                    throw new PolicyViolationException(name + " is above 8388608");
            });
        }

        public void configure(Map<String, ?> configs) {}

        public void close() {}
    }

    /** A token is a signed URL. Its action, region and expiry are checked, and its key's id is the user. */
    public static class Iam implements AuthenticateCallbackHandler {
        record Token(String value, String principalName, Long startTimeMs, long lifetimeMs, Set<String> scope)
            implements OAuthBearerToken {}

        public void handle(Callback[] callbacks) throws UnsupportedCallbackException {
            if (!(callbacks[0] instanceof OAuthBearerValidatorCallback given))
                throw new UnsupportedCallbackException(callbacks[0]);
            var url = new String(Base64.getUrlDecoder().decode(given.tokenValue()), StandardCharsets.UTF_8);
            var query = new HashMap<String, String>();
            for (var pair : URI.create(url).getQuery().split("&")) query.put(pair.split("=")[0], pair.split("=")[1]);
            var credential = query.get("X-Amz-Credential").split("/");
            var signed = DateTimeFormatter.ofPattern("yyyyMMdd'T'HHmmssX").parse(query.get("X-Amz-Date"));
            long start = Instant.from(signed).toEpochMilli();
            long end = start + 1000 * Long.parseLong(query.get("X-Amz-Expires"));
            if (query.get("Action").equals("kafka-cluster:Connect") && credential[2].equals("eu-west-1")
                && end > System.currentTimeMillis())
                given.token(new Token(given.tokenValue(), credential[0], start, end, Set.of()));
            else given.error("invalid_token", null, null);
        }

        public void configure(Map<String, ?> configs, String mechanism, List<AppConfigurationEntry> entries) {}

        public void close() {}
    }
}
