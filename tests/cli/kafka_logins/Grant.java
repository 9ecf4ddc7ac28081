import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.common.acl.AccessControlEntry;
import org.apache.kafka.common.acl.AclBinding;
import org.apache.kafka.common.acl.AclOperation;
import org.apache.kafka.common.acl.AclPermissionType;
import org.apache.kafka.common.resource.PatternType;
import org.apache.kafka.common.resource.ResourcePattern;
import org.apache.kafka.common.resource.ResourceType;

/** Adds ACLs, which the Rust client cannot: Grant.java BROKER "USER OPERATION TYPE NAME"... */
class Grant {
    public static void main(String[] arguments) throws Exception {
        List<AclBinding> grants = new ArrayList<>();
        for (int index = 1; index < arguments.length; index++) {
            String[] words = arguments[index].split(" ");
            var resource = new ResourcePattern(ResourceType.fromString(words[2]), words[3], PatternType.LITERAL);
            var operation = AclOperation.fromString(words[1]);
            var entry = new AccessControlEntry("User:" + words[0], "*", operation, AclPermissionType.ALLOW);
            grants.add(new AclBinding(resource, entry));
        }
        try (Admin admin = Admin.create(Map.of("bootstrap.servers", arguments[0], "enable.metrics.push", "false"))) {
            admin.createAcls(grants).all().get();
        }
    }
}
